//! Function signatures, and calldata that is exactly a call to one.

use alloy_dyn_abi::parser::{Parameters, is_valid_identifier};
use alloy_dyn_abi::{DynSolType, DynSolValue, Specifier};
use alloy_primitives::keccak256;

use super::layout;
use crate::wording::quote;

const MAX_SIGNATURE_BYTES: usize = 1_024;
const MAX_TYPE_DEPTH: usize = 8;

pub struct Signature {
    /// Without spaces, names or aliases: `transfer(address,uint256)`.
    pub canonical: String,
    pub selector: [u8; 4],
    /// A tuple of the parameters' types.
    pub parameters: DynSolType,
}

impl Signature {
    /// Reads `name(types)`. Parameters may be named, but a tuple's members may not.
    pub fn parse(text: &str) -> Result<Self, String> {
        Self::try_parse(text.trim()).ok_or_else(|| {
            format!("{} is not a function signature; write one like `transfer(address,uint256)`", quote(text))
        })
    }

    fn try_parse(text: &str) -> Option<Self> {
        let (name, types) = text.split_at(text.find('(')?);
        if text.len() > MAX_SIGNATURE_BYTES || !is_valid_identifier(name) {
            return None;
        }
        let parameters = Parameters::parse(types).ok()?.resolve().ok()?;
        if !parameters.as_tuple()?.iter().all(|parameter| is_supported(parameter, MAX_TYPE_DEPTH)) {
            return None;
        }
        // alloy writes a tuple of one as `(bool,)`.
        let canonical = format!("{name}{}", parameters.sol_type_name().replace(",)", ")"));
        let selector = *keccak256(&canonical).first_chunk()?;
        Some(Self { canonical, selector, parameters })
    }

    pub fn name(&self) -> &str {
        self.canonical.split('(').next().unwrap_or_default()
    }

    pub fn parameter_count(&self) -> usize {
        self.parameters.as_tuple().map_or(0, <[_]>::len)
    }

    pub fn encode(&self, arguments: &DynSolValue) -> Vec<u8> {
        [self.selector.as_slice(), &arguments.abi_encode_params()].concat()
    }
}

fn is_supported(kind: &DynSolType, depth: usize) -> bool {
    let is_member_supported = |member| depth > 0 && is_supported(member, depth - 1);
    match kind {
        DynSolType::Function => false,
        DynSolType::Array(item) | DynSolType::FixedArray(item, _) => is_member_supported(item),
        DynSolType::Tuple(members) => !members.is_empty() && members.iter().all(is_member_supported),
        _ => true,
    }
}

/// Decodes a tuple of parameters, if `data` is their one canonical encoding. Any
/// other could be read one way here and another way by the contract.
pub fn decode(parameters: &DynSolType, data: &[u8]) -> Option<DynSolValue> {
    layout::length(parameters, data)?;
    let arguments = parameters.abi_decode_params(data).ok()?;
    (arguments.abi_encode_params() == data).then_some(arguments)
}
