//! TorchScript's rules for types: which fits where, and what two have in common.

use unjit_graph::Type;

use crate::load::error::Result;
use crate::load::limits::{Budget, check_nesting};
use crate::schema::type_variable;

/// The type of what an operator with no schema returns. It fits everywhere, so that the rest of the code compiles and
/// the converter can name every missing operator at once.
pub fn unknown() -> Type {
    Type::Opaque("?".into())
}

pub fn is_unknown(ty: &Type) -> bool {
    matches!(ty, Type::Opaque(name) if name == "?")
}

/// Pays for one copy of a type, and checks its depth.
pub fn charge(ty: &Type, budget: &Budget, depth: usize) -> Result<()> {
    check_nesting(depth)?;
    let inner = |ty| charge(ty, budget, depth + 1);
    let text = |text: &String| budget.spend(size_of::<String>() + text.len());
    budget.spend(size_of::<Type>())?;
    match ty {
        Type::Optional(item) | Type::List(item) | Type::Future(item) => inner(item),
        Type::Dict(key, value) => inner(key).and(inner(value)),
        Type::Union(items) | Type::Tuple(items) => items.iter().try_for_each(inner),
        Type::NamedTuple { name, fields } => {
            text(name).and(fields.iter().try_for_each(|(n, ty)| text(n).and(inner(ty))))
        }
        Type::Interface { name, methods } => methods.iter().chain([name]).try_for_each(text),
        Type::Enum(name) | Type::Class(name) | Type::Opaque(name) => text(name),
        _ => Ok(()),
    }
}

pub fn is_subtype(actual: &Type, formal: &Type) -> bool {
    match (actual, formal) {
        _ if actual == formal || is_unknown(actual) || is_unknown(formal) => true,
        (_, Type::Any) | (Type::Int | Type::Float | Type::Complex, Type::Number) => true,
        (Type::Optional(inner), _) => is_subtype(inner, formal) && is_subtype(&Type::None, formal),
        (Type::Union(members), _) => members.iter().all(|member| is_subtype(member, formal)),
        (_, Type::Optional(inner)) => *actual == Type::None || is_subtype(actual, inner),
        (_, Type::Union(members)) => members.iter().any(|member| is_subtype(actual, member)),
        // Containers can be written, so their item types must be the same.
        (Type::List(a), Type::List(f)) => is_same(a, f),
        (Type::Dict(a_key, a_value), Type::Dict(key, value)) => is_same(a_key, key) && is_same(a_value, value),
        (Type::Future(a), Type::Future(f)) => is_subtype(a, f),
        (Type::Class(_) | Type::Interface { .. }, Type::Interface { .. }) => true,
        (Type::Enum(_), Type::Opaque(name)) => name == "AnyEnumType",
        (Type::Class(_), Type::Opaque(name)) => name == "AnyClassType",
        _ => pairs(actual, formal).is_some_and(|mut pairs| pairs.all(|(a, f)| is_subtype(a, f))),
    }
}

/// Equality, but for the order of a union's members and the names of a tuple's.
fn is_same(a: &Type, b: &Type) -> bool {
    match (a, b) {
        _ if a == b || is_unknown(a) || is_unknown(b) => true,
        (Type::List(a), Type::List(b)) | (Type::Optional(a), Type::Optional(b)) => is_same(a, b),
        (Type::Union(a), Type::Union(b)) => a.len() == b.len() && a.iter().all(|member| b.contains(member)),
        _ => pairs(a, b).is_some_and(|mut pairs| pairs.all(|(a, b)| is_same(a, b))),
    }
}

/// The items of two tuples of one length, side by side.
pub fn pairs<'t>(a: &'t Type, b: &'t Type) -> Option<impl Iterator<Item = (&'t Type, &'t Type)>> {
    let (a, b) = (a.tuple_items()?, b.tuple_items()?);
    (a.len() == b.len()).then(|| a.into_iter().zip(b))
}

/// A union with more members than this is `Any`, which keeps the comparison of two unions quick.
const MAX_MEMBERS: usize = 64;

pub fn union_of(mut pending: Vec<Type>) -> Type {
    let (mut members, mut is_optional) = (Vec::<Type>::new(), false);
    pending.reverse();
    while let Some(ty) = pending.pop() {
        match ty {
            Type::None => is_optional = true,
            Type::Optional(inner) => pending.extend([Type::None, *inner]),
            Type::Union(inner) => pending.extend(inner.into_iter().rev()),
            _ if members.len() == MAX_MEMBERS => return Type::Any,
            _ if members.iter().any(|member| is_subtype(&ty, member)) => {}
            _ => {
                members.retain(|member| !is_subtype(member, &ty));
                members.push(ty);
            }
        }
    }
    // This is how libtorch prints `number`.
    if [Type::Int, Type::Float, Type::Complex].iter().all(|number| members.contains(number)) {
        members.retain(|member| !is_subtype(member, &Type::Number));
        members.push(Type::Number);
    }
    match (members.len(), is_optional) {
        (0, _) => Type::None,
        (1, false) => members.remove(0),
        (1, true) => Type::Optional(members.remove(0).into()),
        _ => Type::Union(members.into_iter().chain(is_optional.then_some(Type::None)).collect()),
    }
}

/// The narrowest type that holds both, short of a union of anything but None.
pub fn unify(a: &Type, b: &Type) -> Option<Type> {
    match (a, b) {
        _ if is_unknown(a) => Some(b.clone()),
        _ if is_subtype(b, a) => Some(a.clone()),
        _ if is_subtype(a, b) => Some(b.clone()),
        (Type::None, other) | (other, Type::None) => Some(union_of(vec![other.clone(), Type::None])),
        (Type::Optional(inner), other) | (other, Type::Optional(inner)) => {
            let other = if let Type::Optional(other) = other { other } else { other };
            Some(union_of(vec![unify(inner, other)?, Type::None]))
        }
        _ => pairs(a, b)?.map(|(a, b)| unify(a, b)).collect::<Option<_>>().map(Type::Tuple),
    }
}

/// The narrowest type that holds them all. An empty list is one of tensors.
pub fn common(types: Vec<Type>) -> Type {
    types.into_iter().reduce(|a, b| unify(&a, &b).unwrap_or_else(|| union_of(vec![a, b]))).unwrap_or(Type::Tensor)
}

/// What the type variables of one schema stand for in one call.
#[derive(Default)]
pub struct Bindings<'s>(Vec<(&'s str, Type)>);

impl<'s> Bindings<'s> {
    /// Learns from one argument. Fails if that contradicts an earlier one.
    pub fn learn(&mut self, formal: &'s Type, actual: &Type) -> bool {
        if let Some(variable) = type_variable(formal) {
            let Some((_, bound)) = self.0.iter_mut().find(|(name, _)| *name == variable) else {
                self.0.push((variable, actual.clone()));
                return true;
            };
            return unify(bound, actual).map(|wider| *bound = wider).is_some();
        }
        match (formal, actual) {
            (Type::List(f), Type::List(a)) | (Type::Optional(f), Type::Optional(a)) => self.learn(f, a),
            (Type::Future(f), Type::Future(a)) => self.learn(f, a),
            (Type::Dict(key, value), Type::Dict(k, v)) => self.learn(key, k) && self.learn(value, v),
            (Type::Optional(f), _) => *actual == Type::None || self.learn(f, actual),
            (Type::List(f), _) => actual.tuple_items().into_iter().flatten().all(|item| self.learn(f, item)),
            (Type::Tuple(f), _) => {
                f.iter().zip(actual.tuple_items().into_iter().flatten()).all(|(f, a)| self.learn(f, a))
            }
            _ => true,
        }
    }

    pub fn apply(&self, formal: &Type) -> Type {
        let inner = |ty: &Type| Box::new(self.apply(ty));
        match (formal, type_variable(formal)) {
            (_, Some(variable)) => {
                self.0.iter().find(|(name, _)| *name == variable).map_or_else(unknown, |b| b.1.clone())
            }
            (Type::List(item), _) => Type::List(inner(item)),
            (Type::Future(result), _) => Type::Future(inner(result)),
            (Type::Dict(key, value), _) => Type::Dict(inner(key), inner(value)),
            (Type::Optional(item), _) => union_of(vec![self.apply(item), Type::None]),
            (Type::Tuple(items), _) => Type::Tuple(items.iter().map(|item| self.apply(item)).collect()),
            _ => formal.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn any_type() -> impl Strategy<Value = Type> {
        let leaves = vec![Type::None, Type::Int, Type::Float, Type::Complex, Type::Number, Type::Str, Type::Tensor];
        prop::sample::select(leaves).prop_recursive(3, 12, 3, |inner| {
            prop_oneof![
                inner.clone().prop_map(|item| Type::List(item.into())),
                prop::collection::vec(inner.clone(), 1..3).prop_map(Type::Tuple),
                prop::collection::vec(inner, 2..4).prop_map(union_of),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_common_type_holds_both(a in any_type(), b in any_type()) {
            let both = common(vec![a.clone(), b.clone()]);
            prop_assert!(is_subtype(&a, &both) && is_subtype(&b, &both), "{both}");
        }
    }

    #[test]
    fn a_list_of_tensors_is_no_list_of_optional_tensors() {
        let optional = Type::Optional(Type::Tensor.into());
        assert!(is_subtype(&Type::Tensor, &optional));
        assert!(!is_subtype(&Type::List(Type::Tensor.into()), &Type::List(optional.into())));
    }
}
