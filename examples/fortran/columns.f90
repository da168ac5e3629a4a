! Runs a model on a Fortran array, and reads its result, with no copy of either: columns model.pt
! The model takes a matrix with a row for each of 4 grid points and a column for each of 3 quantities, and gives another.
!
!   gfortran columns.f90 -o columns $(pkg-config --libs unjit)
program columns
  use, intrinsic :: iso_c_binding
  implicit none

  ! What this program uses of unjit.h.
  integer(c_int32_t), parameter :: unjit_dtype_float32 = 6

  type, bind(c) :: unjit_tensor_info
    type(c_ptr) :: data, sizes, strides
    integer(c_size_t) :: rank
    integer(c_int32_t) :: dtype, gpu
    logical(c_bool) :: writable
  end type

  interface
    integer(c_int32_t) function unjit_model_load(path, options, model) bind(c)
      import
      character(kind=c_char), intent(in) :: path(*)
      type(c_ptr), value :: options
      type(c_ptr), intent(out) :: model
    end function

    integer(c_int32_t) function unjit_instance_new(model, instance) bind(c)
      import
      type(c_ptr), value :: model
      type(c_ptr), intent(out) :: instance
    end function

    integer(c_int32_t) function unjit_tensor_borrow(data, dtype, rank, sizes, strides, tensor) bind(c)
      import
      type(c_ptr), value :: data
      integer(c_int32_t), value :: dtype
      integer(c_size_t), value :: rank
      integer(c_int64_t), intent(in) :: sizes(*), strides(*)
      type(c_ptr), intent(out) :: tensor
    end function

    integer(c_int32_t) function unjit_call(instance, method, arguments, count, output) bind(c)
      import
      type(c_ptr), value :: instance
      character(kind=c_char), intent(in) :: method(*)
      type(c_ptr), intent(in) :: arguments(*)
      integer(c_size_t), value :: count
      type(c_ptr), intent(out) :: output
    end function

    integer(c_int32_t) function unjit_tensor_describe(tensor, info) bind(c)
      import
      type(c_ptr), value :: tensor
      type(unjit_tensor_info), intent(out) :: info
    end function

    integer(c_int32_t) function unjit_free(handle) bind(c)
      import
      type(c_ptr), value :: handle
    end function

    type(c_ptr) function unjit_last_error() bind(c)
      import
    end function

    integer(c_size_t) function strlen(text) bind(c)
      import
      type(c_ptr), value :: text
    end function
  end interface

  integer(c_int64_t), parameter :: points = 4, quantities = 3
  real(c_float), target :: state(points, quantities)
  character(4096) :: path
  type(c_ptr) :: model, instance, input, output
  integer :: i

  call get_command_argument(1, path)
  call check(unjit_model_load(trim(path)//c_null_char, c_null_ptr, model))
  call check(unjit_instance_new(model, instance))

  ! With these strides, the model's x[i][j] is state(i + 1, j + 1), where Fortran keeps it.
  state = reshape([(real(i, c_float), i=1, size(state))], shape(state))
  call check(unjit_tensor_borrow(c_loc(state), unjit_dtype_float32, 2_c_size_t, [points, quantities], &
                                 [1_c_int64_t, points], input))
  call check(unjit_call(instance, 'forward'//c_null_char, [input], 1_c_size_t, output))
  call print_matrix(output)

  call check(unjit_free(output))
  call check(unjit_free(input))
  call check(unjit_free(instance))
  call check(unjit_free(model))

contains

  ! A result may have any strides, so each row is a section of its memory.
  subroutine print_matrix(tensor)
    type(c_ptr), intent(in) :: tensor
    type(unjit_tensor_info) :: info
    integer(c_int64_t), pointer :: sizes(:), strides(:)
    real(c_float), pointer :: memory(:)
    integer(c_int64_t) :: row, column

    call check(unjit_tensor_describe(tensor, info))
    if (info%rank /= 2 .or. info%dtype /= unjit_dtype_float32) error stop 'the model must give a float32 matrix'
    call c_f_pointer(info%sizes, sizes, [2])
    call c_f_pointer(info%strides, strides, [2])
    call c_f_pointer(info%data, memory, [1 + sum((sizes - 1)*strides)])
    do row = 0, sizes(1) - 1
      print *, (memory(1 + row*strides(1) + column*strides(2)), column=0, sizes(2) - 1)
    end do
  end subroutine

  subroutine check(status)
    integer(c_int32_t), intent(in) :: status
    character(kind=c_char), pointer :: message(:)

    if (status == 0) return
    call c_f_pointer(unjit_last_error(), message, [strlen(unjit_last_error())])
    print '(*(a))', message
    error stop
  end subroutine

end program
