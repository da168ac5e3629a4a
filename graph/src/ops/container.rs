family! {
    /// Lists, tuples and dicts, with Python's meaning. Those that only read a sequence take strings too.
    ContainerOp {
        Length = length(container) -> Plain,
        GetItem = get_item(container, key) -> View,
        Contains = contains(container, item) -> Plain,
        Count = count(sequence, item) -> Plain,
        IndexOf = index_of(sequence, item) -> Plain,
        Slice = sequence_slice(sequence, start, end, step) -> View,
        Join = sequence_join(first, second) -> Alias,
        Repeat = sequence_repeat(sequence, times) -> View,
        /// A shallow copy of a list or a dict; the items of a tuple, or the characters of a string, as a list.
        Copy = container_copy(container) -> View,
        Sorted = sorted(list, reverse) -> View,
        /// The dict of a list of pairs.
        ToDict = to_dict(pairs) -> View,
        Keys = keys(dict) -> View,
        Values = values(dict) -> View,
        Items = items(dict) -> View,
        /// The list or the dict itself, which from now on `is_instance` knows by this type even when it is empty.
        Declare = declare_type(container, name) -> View,

        SetItem = set_item(container, key, item) -> Mutate,
        Append = append(list, item) -> Mutate,
        Insert = insert(list, index, item) -> Mutate,
        /// `list.extend` or `dict.update`.
        Extend = extend(container, more) -> Mutate,
        /// Removes the item at an index or a key, and returns it.
        Pop = pop(container, key) -> Mutate,
        Clear = clear(container) -> Mutate,
    }
}
