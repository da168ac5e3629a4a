//! Reads what C passes: handles, text and arrays. A `name` is that of the parameter, for the error.
//!
//! Each function checks all that it can. Its caller vouches that a pointer, unless it is null, points to live memory.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_void};
use std::path::Path;

use unjit::Result;

/// What C holds by an opaque pointer.
pub trait Handle: Sized {
    /// Its name in C.
    const NAME: &'static str;
    /// The first bytes of each handle of this type, and of no other.
    const TAG: [u8; 8];
}

/// What a pointer to a handle really points to.
#[repr(C)]
struct Tagged<T> {
    tag: [u8; 8],
    contents: T,
}

pub fn new_handle<T: Handle>(contents: T) -> *mut T {
    Box::into_raw(Box::new(Tagged { tag: T::TAG, contents })).cast()
}

unsafe fn has_tag<T: Handle>(pointer: *const c_void) -> bool {
    // SAFETY: the caller vouches for the memory, and a handle of any type starts with a tag.
    unsafe { pointer.cast::<[u8; 8]>().read() == T::TAG }
}

unsafe fn tagged<T: Handle>(pointer: *const T, name: &str) -> Result<*mut Tagged<T>> {
    ensure!(!pointer.is_null(), "`{name}` is NULL, where a {} is needed", T::NAME);
    // SAFETY: it is not null.
    ensure!(unsafe { has_tag::<T>(pointer.cast()) }, "`{name}` is not a {}", T::NAME);
    Ok(pointer.cast_mut().cast())
}

pub unsafe fn handle<'a, T: Handle>(pointer: *const T, name: &str) -> Result<&'a T> {
    // SAFETY: the tag shows that `new_handle` made it, for this type.
    unsafe { Ok(&(*tagged(pointer, name)?).contents) }
}

/// As [`handle`], for one that may be null.
pub unsafe fn optional_handle<'a, T: Handle>(pointer: *const T, name: &str) -> Result<Option<&'a T>> {
    // SAFETY: as for `handle`.
    (!pointer.is_null()).then(|| unsafe { handle(pointer, name) }).transpose()
}

/// As [`handle`]. Nothing else may be using it.
pub unsafe fn handle_mut<'a, T: Handle>(pointer: *mut T, name: &str) -> Result<&'a mut T> {
    // SAFETY: as for `handle`.
    unsafe { Ok(&mut (*tagged(pointer, name)?).contents) }
}

/// Frees a handle if it is of this type, and says whether it was. It must not be null.
pub unsafe fn free<T: Handle>(pointer: *const c_void) -> bool {
    // SAFETY: the tag shows that `new_handle` made it, for this type, and the caller gives it up.
    unsafe { has_tag::<T>(pointer).then(|| drop(Box::from_raw(pointer.cast_mut().cast::<Tagged<T>>()))).is_some() }
}

pub unsafe fn array<'a, T>(first: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    ensure!(!first.is_null() && first.is_aligned(), "`{name}` is NULL or not aligned, and should have {count} items");
    ensure!(std::alloc::Layout::array::<T>(count).is_ok(), "`{name}` cannot have {count} items");
    // SAFETY: the caller vouches for the count, and the rest was checked.
    Ok(unsafe { std::slice::from_raw_parts(first, count) })
}

pub unsafe fn handles<'a, T: Handle>(first: *const *const T, count: usize, name: &str) -> Result<Vec<&'a T>> {
    // SAFETY: the caller vouches for the array and for its items.
    unsafe { array(first, count, name)?.iter().map(|&item| handle(item, name)).collect() }
}

/// The bytes before the first zero.
unsafe fn bytes_of<'a>(first: *const c_char, name: &str) -> Result<&'a [u8]> {
    ensure!(!first.is_null(), "`{name}` is NULL, where text is needed");
    // SAFETY: the caller vouches that a zero ends it.
    Ok(unsafe { CStr::from_ptr(first) }.to_bytes())
}

pub unsafe fn text<'a>(first: *const c_char, name: &str) -> Result<&'a str> {
    // SAFETY: as for `bytes_of`.
    utf8(unsafe { bytes_of(first, name) }?, name)
}

/// A path is any bytes on Unix, and UTF-8 elsewhere.
pub unsafe fn file_path<'a>(first: *const c_char) -> Result<&'a Path> {
    // SAFETY: as for `bytes_of`.
    let bytes = unsafe { bytes_of(first, "path") }?;
    #[cfg(unix)]
    let path = <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes);
    #[cfg(not(unix))]
    let path = utf8(bytes, "path")?;
    Ok(Path::new(path))
}

pub fn utf8<'a>(bytes: &'a [u8], name: &str) -> Result<&'a str> {
    str::from_utf8(bytes).map_err(|_| invalid!("`{name}` is not UTF-8"))
}

/// Writes a result where the caller asked for it.
pub unsafe fn put<T>(place: *mut T, result: T) -> Result<()> {
    check_place(place)?;
    // SAFETY: it was checked, and the caller vouches for the memory.
    unsafe { place.write(result) };
    Ok(())
}

pub fn check_place<T>(place: *mut T) -> Result<()> {
    ensure!(!place.is_null() && place.is_aligned(), "the place for a result is NULL or not aligned");
    Ok(())
}
