//! A contract function's arguments, as calldata and as JSON.

use alloy_dyn_abi::{DynSolValue, JsonAbiExt, Specifier};
use alloy_json_abi::{Param, StateMutability};
use alloy_primitives::hex;
use serde_json::Value;

/// Deeper than any real signature, and shallow enough for the parser's recursion.
const MOST_BRACKETS: usize = 64;

pub(crate) struct Function(alloy_json_abi::Function);

impl Function {
    pub(crate) fn parse(signature: &str) -> Option<Self> {
        let shallow = signature.matches(['(', '[']).count() <= MOST_BRACKETS;
        shallow.then(|| alloy_json_abi::Function::parse(signature).ok()).flatten().map(Self)
    }

    pub(crate) fn name(&self) -> &str {
        &self.0.name
    }

    /// Whether a request that gave this bare name or full signature meant this function.
    pub(crate) fn answers_to(&self, asked: &str) -> bool {
        asked.trim() == self.name()
            || Self::parse(asked.trim()).is_some_and(|asked| asked.0.selector() == self.0.selector())
    }

    pub(crate) fn encode(&self, arguments: &[Value]) -> Option<Vec<u8>> {
        let inputs = Some(&self.0.inputs).filter(|inputs| inputs.len() == arguments.len())?;
        let values =
            inputs.iter().zip(arguments).map(|(input, argument)| input.resolve().ok()?.coerce_json(argument).ok());
        self.0.abi_encode_input(&values.collect::<Option<Vec<_>>>()?).ok()
    }

    /// The arguments in this calldata, if encoding them gives exactly this calldata again. Each
    /// tuple is an object, with the members that [`Self::abi`] names.
    pub(crate) fn arguments(&self, calldata: &[u8]) -> Option<Vec<Value>> {
        let values = self.0.abi_decode_input(calldata.get(4..)?).ok()?;
        let with = |tuple| values.iter().map(|value| to_json(value, tuple)).collect::<Vec<_>>();
        let by_name = |members: Vec<Value>| (0..).map(member_name).zip(members).collect();
        (self.encode(&with(Value::Array as Tuple))? == calldata).then(|| with(by_name))
    }

    /// An ABI of this function alone, as one that writes, and returns a flag or nothing.
    pub(crate) fn abi(&self, payable: bool, returns_flag: bool) -> Value {
        let state_mutability = if payable { StateMutability::Payable } else { StateMutability::NonPayable };
        let outputs = Param::parse("bool").into_iter().filter(|_| returns_flag).collect();
        let mut function = alloy_json_abi::Function { state_mutability, outputs, ..self.0.clone() };
        function.inputs.iter_mut().for_each(name_members);
        crate::json::value([function])
    }
}

/// Makes a tuple of its members.
type Tuple = fn(Vec<Value>) -> Value;

fn member_name(index: usize) -> String {
    format!("m{index}")
}

fn name_members(parameter: &mut Param) {
    for (index, member) in parameter.components.iter_mut().enumerate() {
        member.name = member_name(index);
        name_members(member);
    }
}

fn to_json(value: &DynSolValue, tuple: Tuple) -> Value {
    let each = |items: &[DynSolValue]| items.iter().map(|item| to_json(item, tuple)).collect();
    match value {
        DynSolValue::Bool(flag) => (*flag).into(),
        DynSolValue::Int(number, _) => number.to_string().into(),
        DynSolValue::Uint(number, _) => number.to_string().into(),
        DynSolValue::FixedBytes(word, size) => hex::encode_prefixed(word.get(..*size).unwrap_or_default()).into(),
        DynSolValue::Address(address) => hex::encode_prefixed(address).into(),
        DynSolValue::Function(function) => hex::encode_prefixed(function).into(),
        DynSolValue::Bytes(bytes) => hex::encode_prefixed(bytes).into(),
        DynSolValue::String(text) => text.as_str().into(),
        DynSolValue::Array(items) | DynSolValue::FixedArray(items) => Value::Array(each(items)),
        DynSolValue::Tuple(members) | DynSolValue::CustomStruct { tuple: members, .. } => tuple(each(members)),
    }
}
