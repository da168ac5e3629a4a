family! {
    /// Strings.
    TextOp {
        /// Python's `str`.
        ToStr = to_str(value) -> Plain,
        /// `template.format(*arguments)`, with `{}` fields only.
        Format = format(template, arguments) -> Plain,
        /// `template % arguments`.
        PercentFormat = percent_format(template, arguments) -> Plain,
        /// The `str` method with this name, given a tuple of all its arguments.
        Method = str_method(name, text, arguments),
        Ord = ord(text) -> Plain,
        Chr = chr(code) -> Plain,
        /// `bin`, `oct` or `hex`.
        InBase = in_base(number, base) -> Plain,
    }
}
