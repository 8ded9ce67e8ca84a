//! Single calls, given as calldata.

use alloy_primitives::aliases::{U48, U160};
use alloy_primitives::{Address, B256, U256, address};
use alloy_sol_types::{SolCall, sol};
use serde_json::json;
use spendgate_standard::Policy;
use spendgate_standard::contract::Class::{Allowance, ExternalPayment, Trade, ValueTransfer};

use crate::scenario::{ALICE, BOB, USDC, call, decide, effects, policy, reading, request, usdc};

const WETH: Address = address!("0x4200000000000000000000000000000000000006");
const PERMIT2: Address = address!("0x000000000022D473030F116dDEE9F6B43aC78BA3");
const ROUTER: Address = address!("0x4752ba5DBc23f44D87826276BF6Fd6b1C372aD24");

sol! {
    function transfer(address to, uint256 amount);
    function transferFrom(address from, address to, uint256 amount);
    function approve(address spender, uint256 amount);
    function increaseAllowance(address spender, uint256 amount);
    function permit(address owner, address spender, uint256 amount, uint256 deadline, uint8 v, bytes32 r, bytes32 s);
    function setApprovalForAll(address operator, bool approved);
    function deposit();
    function withdraw(uint256 amount);
    function swapExactTokensForTokens(uint256 amountIn, uint256 minimum, address[] path, address to, uint256 deadline);
    function swapExactETHForTokens(uint256 minimum, address[] path, address to, uint256 deadline);
    function disperse(address[] recipients, uint256[] amounts);
    function claim();

    interface Dai {
        function permit(address holder, address spender, uint256 nonce, uint256 expiry, bool allowed, uint8 v, bytes32 r, bytes32 s);
    }

    interface Permit2 {
        struct Details { address token; uint160 amount; uint48 expiration; uint48 nonce; }
        struct Single { Details details; address spender; uint256 deadline; }
        struct Batch { Details[] details; address spender; uint256 deadline; }
        struct Pair { address token; address spender; }
        struct Transfer { address from; address to; uint160 amount; address token; }
        function approve(address token, address spender, uint160 amount, uint48 expiration);
        function permit(address owner, Single single, bytes signature);
        function permit(address owner, Batch batch, bytes signature);
        function transferFrom(address from, address to, uint160 amount, address token);
        function transferFrom(Transfer[] transfers);
        function lockdown(Pair[] pairs);
    }
}

pub fn transfer(to: Address, amount: U256) -> Vec<u8> {
    transferCall { to, amount }.abi_encode()
}

pub fn approve(spender: Address, amount: U256) -> Vec<u8> {
    approveCall { spender, amount }.abi_encode()
}

fn permit2_approve(amount: U160) -> Vec<u8> {
    Permit2::approveCall::new((USDC, BOB, amount, U48::MAX)).abi_encode()
}

#[test]
fn each_built_in_function_yields_its_effect() {
    let (five, word, other) = (U256::from(5), B256::ZERO, U256::from(9));
    let details = Permit2::Details { token: USDC, amount: five.to(), expiration: U48::MAX, nonce: U48::ZERO };
    let single = Permit2::Single { details: details.clone(), spender: BOB, deadline: other };
    let batch = Permit2::Batch { details: vec![details], spender: BOB, deadline: other };
    let pull = Permit2::Transfer { from: ALICE, to: BOB, amount: five.to(), token: USDC };
    let policy = policy(json!({}));
    for (contract, calldata, class, amount) in [
        (USDC, transfer(BOB, five), ValueTransfer, five),
        (USDC, transferFromCall::new((ALICE, BOB, five)).abi_encode(), ValueTransfer, five),
        (USDC, approve(BOB, five), Allowance, five),
        (USDC, increaseAllowanceCall::new((BOB, five)).abi_encode(), Allowance, five),
        (USDC, permitCall::new((ALICE, BOB, five, other, 27, word, word)).abi_encode(), Allowance, five),
        (
            USDC,
            Dai::permitCall::new((ALICE, BOB, five, other, true, 27, word, word)).abi_encode(),
            Allowance,
            U256::MAX,
        ),
        (USDC, setApprovalForAllCall::new((BOB, true)).abi_encode(), Allowance, U256::MAX),
        (USDC, setApprovalForAllCall::new((BOB, false)).abi_encode(), Allowance, U256::ZERO),
        (PERMIT2, permit2_approve(five.to()), Allowance, five),
        (PERMIT2, permit2_approve(U160::MAX), Allowance, U256::MAX),
        (PERMIT2, Permit2::permit_0Call::new((ALICE, single, [1].into())).abi_encode(), Allowance, five),
        (PERMIT2, Permit2::permit_1Call::new((ALICE, batch, [1].into())).abi_encode(), Allowance, five),
        (PERMIT2, Permit2::transferFrom_0Call::new((ALICE, BOB, five.to(), USDC)).abi_encode(), ValueTransfer, five),
        (PERMIT2, Permit2::transferFrom_1Call::new((vec![pull],)).abi_encode(), ValueTransfer, five),
        (
            PERMIT2,
            Permit2::lockdownCall::new((vec![Permit2::Pair { token: USDC, spender: BOB }],)).abi_encode(),
            Allowance,
            U256::ZERO,
        ),
    ] {
        let action = reading(&policy, &call(contract, 0, &calldata)).action;
        let call = action.call.as_ref().unwrap();
        assert_eq!(
            (action.class, effects(&action)),
            (class, vec![(class, "USDC", BOB, amount)]),
            "{:?}",
            call.signature
        );
        assert_eq!((&call.calldata, call.unread.len()), (&calldata, 0));
    }
}

#[test]
fn an_allowlisted_token_does_not_open_its_recipients() {
    let policy = policy(json!({"recipientAllowlist": [USDC.to_string(), ALICE.to_string()]}));
    decide(&policy, &call(USDC, 0, &transfer(BOB, usdc(1)))).assert_blocked(&["recipient-not-allowlisted"]);
    decide(&policy, &call(USDC, 0, &transfer(ALICE, usdc(1)))).assert_allowed();
}

#[test]
fn calldata_decides_the_class_whatever_the_label() {
    let mut request = call(USDC, 0, &approve(BOB, U256::MAX));
    request.class = Some("value_transfer".into());
    decide(&policy(json!({})), &request).assert_blocked(&["unlimited-allowance", "per-tx-cap-exceeded"]);
}

#[test]
fn an_unlisted_token_or_collection_is_refused() {
    let policy = policy(json!({}));
    decide(&policy, &call(ALICE, 0, &transfer(BOB, usdc(1)))).assert_blocked(&["asset-not-configured"]);
    decide(&policy, &call(ALICE, 0, &setApprovalForAllCall::new((BOB, true)).abi_encode()))
        .assert_blocked(&["unlimited-allowance"]);
}

#[test]
fn a_call_that_loses_tokens_is_refused() {
    for recipient in [Address::ZERO, USDC] {
        decide(&policy(json!({})), &call(USDC, 0, &transfer(recipient, usdc(1))))
            .assert_blocked(&["invalid-recipient"]);
    }
}

#[test]
fn value_sent_with_an_approval_is_spent() {
    let action = reading(&policy(json!({})), &call(USDC, 7, &approve(BOB, usdc(1)))).action;
    assert_eq!(effects(&action), [(Allowance, "USDC", BOB, usdc(1)), (ValueTransfer, "ETH", USDC, U256::from(7))]);
}

#[test]
fn wrapping_is_a_trade_only_at_the_chains_own_weth() {
    let policy = policy(json!({"chainAllowlist": []}));
    let mut wrap = call(WETH, 7, &depositCall {}.abi_encode());
    assert_eq!(effects(&reading(&policy, &wrap).action), [(Trade, "ETH", WETH, U256::from(7))]);
    decide(&policy, &wrap).assert_allowed();
    wrap.chain_id = "1".into();
    decide(&policy, &wrap).assert_held(&["unreadable-call"]);
}

#[test]
fn unwrapping_is_capped_as_a_trade_of_weth() {
    let policy = policy(
        json!({"tokens": {WETH.to_string(): {"symbol": "WETH", "decimals": 18, "maxPerTx": 9, "maxPerDay": 9}}}),
    );
    let action = reading(&policy, &call(WETH, 0, &withdrawCall::new((U256::from(7),)).abi_encode())).action;
    assert_eq!(effects(&action), [(Trade, "WETH", WETH, U256::from(7))]);
}

#[test]
fn a_borrowed_selector_is_not_trusted() {
    decide(&policy(json!({})), &call(ALICE, 0, &permit2_approve(U160::ONE))).assert_held(&["unreadable-call"]);
}

#[test]
fn an_unread_call_is_still_screened_and_its_value_capped() {
    let policy = policy(json!({"recipientAllowlist": [ALICE.to_string()]}));
    decide(&policy, &call(ALICE, 0, &[1, 2, 3, 4])).assert_held(&["unreadable-call"]).assert_says("0x01020304");
    decide(&policy, &call(BOB, 0, &[1, 2, 3, 4])).assert_blocked(&["recipient-not-allowlisted"]);
    decide(&policy, &call(ALICE, 10_u64.pow(17), &[1, 2, 3, 4])).assert_blocked(&["per-tx-cap-exceeded"]);
}

#[test]
fn only_the_canonical_encoding_is_read() {
    let with_byte = |mut calldata: Vec<u8>, index: usize| {
        calldata[index] = 2;
        calldata
    };
    let good = transfer(BOB, usdc(1));
    for (contract, calldata) in [
        (USDC, good[..3].to_vec()),
        (USDC, good[..67].to_vec()),
        (USDC, [&good[..], &[0; 32]].concat()),
        (USDC, with_byte(good.clone(), 4)),
        (USDC, with_byte(setApprovalForAllCall::new((BOB, false)).abi_encode(), 67)),
        (PERMIT2, with_byte(permit2_approve(U160::ONE), 4 + 64)),
        (WETH, [&depositCall::SELECTOR[..], &[0]].concat()),
    ] {
        decide(&policy(json!({})), &call(contract, 0, &calldata)).assert_blocked(&["invalid-calldata"]);
    }
}

#[test]
fn the_example_policy_caps_swaps() {
    let policy = Policy::configure(include_str!("../../../policies/examples/base-swaps.json")).unwrap();
    let swap = |amount, path: &[Address]| {
        call(
            ROUTER,
            0,
            &swapExactTokensForTokensCall::new((amount, U256::ONE, path.into(), ALICE, U256::MAX)).abi_encode(),
        )
    };
    assert_eq!(effects(&reading(&policy, &swap(usdc(5), &[USDC, WETH])).action), [(Trade, "USDC", ALICE, usdc(5))]);
    decide(&policy, &swap(usdc(5), &[USDC, WETH])).assert_allowed();
    decide(&policy, &swap(usdc(101), &[USDC, WETH])).assert_blocked(&["per-tx-cap-exceeded"]);
    decide(&policy, &swap(usdc(5), &[WETH, USDC])).assert_blocked(&["asset-not-configured"]);
    decide(&policy, &swap(usdc(5), &[])).assert_blocked(&["invalid-calldata"]);

    let buy =
        call(ROUTER, 7, &swapExactETHForTokensCall::new((U256::ONE, vec![WETH, USDC], ALICE, U256::MAX)).abi_encode());
    assert_eq!(
        effects(&reading(&policy, &buy).action),
        [(Trade, "ETH", ALICE, U256::ZERO), (Trade, "ETH", ROUTER, U256::from(7))]
    );
}

#[test]
fn arrays_of_a_listed_function_pair_up() {
    let policy = policy(json!({"contracts": {ROUTER.to_string(): {"functions": [{
        "signature": "disperse(address[],uint256[])", "class": "external_payment",
        "asset": USDC.to_string(), "amount": "1.*", "counterparty": "0.*",
    }]}}}));
    let disperse =
        |amounts: &[U256]| call(ROUTER, 0, &disperseCall::new((vec![ALICE, BOB], amounts.into())).abi_encode());
    let action = reading(&policy, &disperse(&[usdc(1), usdc(2)])).action;
    assert_eq!(effects(&action), [(ExternalPayment, "USDC", ALICE, usdc(1)), (ExternalPayment, "USDC", BOB, usdc(2))]);
    decide(&policy, &disperse(&[usdc(1); 3])).assert_blocked(&["invalid-calldata"]);

    let many = disperseCall::new((vec![ALICE; 513], vec![U256::ONE; 513])).abi_encode();
    decide(&policy, &call(ROUTER, 0, &many)).assert_blocked(&["batch-too-large"]).assert_says("512 effects");
}

#[test]
fn a_harmless_function_passes_on_its_chains_unless_its_contract_is_denied() {
    let contracts =
        json!({ROUTER.to_string(): {"chains": [8453], "functions": [{"signature": "claim()", "harmless": true}]}});
    let claim = call(ROUTER, 0, &claimCall::SELECTOR);
    let listed = policy(json!({"contracts": contracts, "recipientAllowlist": [ALICE.to_string()]}));
    assert_eq!(reading(&listed, &claim).action.effects, []);
    decide(&listed, &claim).assert_allowed();

    let elsewhere = request(json!({"to": ROUTER.to_string(), "function": "claim", "chainId": 84532}));
    decide(&policy(json!({"contracts": contracts})), &elsewhere).assert_held(&["unreadable-call"]);
    decide(&policy(json!({"contracts": contracts, "recipientDenylist": [ROUTER.to_string()]})), &claim)
        .assert_blocked(&["recipient-denylisted"]);
    decide(&policy(json!({"contracts": contracts, "allowedActions": []})), &claim)
        .assert_blocked(&["action-not-allowed"]);
}

#[test]
fn a_swap_for_the_zero_address_is_refused() {
    let policy = Policy::configure(include_str!("../../../policies/examples/base-swaps.json")).unwrap();
    let buy = swapExactETHForTokensCall::new((U256::ONE, vec![WETH, USDC], Address::ZERO, U256::MAX));
    decide(&policy, &call(ROUTER, 7, &buy.abi_encode())).assert_blocked(&["invalid-recipient"]);
}
