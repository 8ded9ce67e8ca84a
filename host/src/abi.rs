//! A contract function's arguments, as calldata and as JSON.

use alloy_dyn_abi::{DynSolValue, JsonAbiExt, Specifier};
use alloy_json_abi::StateMutability;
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

    /// The arguments in this calldata, if encoding them gives exactly this calldata again.
    pub(crate) fn arguments(&self, calldata: &[u8]) -> Option<Vec<Value>> {
        let values = self.0.abi_decode_input(calldata.get(4..)?).ok()?;
        let arguments: Vec<_> = values.iter().map(to_json).collect();
        (self.encode(&arguments)? == calldata).then_some(arguments)
    }

    /// An ABI of this function alone, as one that writes.
    pub(crate) fn abi(&self, payable: bool) -> Value {
        let state_mutability = if payable { StateMutability::Payable } else { StateMutability::NonPayable };
        crate::json::value([alloy_json_abi::Function { state_mutability, ..self.0.clone() }])
    }
}

fn to_json(value: &DynSolValue) -> Value {
    match value {
        DynSolValue::Bool(flag) => (*flag).into(),
        DynSolValue::Int(number, _) => number.to_string().into(),
        DynSolValue::Uint(number, _) => number.to_string().into(),
        DynSolValue::FixedBytes(word, size) => hex::encode_prefixed(word.get(..*size).unwrap_or_default()).into(),
        DynSolValue::Address(address) => hex::encode_prefixed(address).into(),
        DynSolValue::Function(function) => hex::encode_prefixed(function).into(),
        DynSolValue::Bytes(bytes) => hex::encode_prefixed(bytes).into(),
        DynSolValue::String(text) => text.as_str().into(),
        DynSolValue::Array(items)
        | DynSolValue::FixedArray(items)
        | DynSolValue::Tuple(items)
        | DynSolValue::CustomStruct { tuple: items, .. } => items.iter().map(to_json).collect(),
    }
}
