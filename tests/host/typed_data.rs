//! The parsers of typed data and of x402 challenges, on seeded random input.

use alloy_primitives::hex;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng as Random;
use serde_json::{Map, Value, json};
use spendgate::signing::{self, Signing, TYPED_DATA_BYTES, TypedData};
use spendgate::x402::{CHALLENGE_BYTES, Challenge};
use spendgate::{Address, Amount, Bundle, Contents, Policy, Request, Sandbox, Spent, Time, U256, Uuid};

use crate::site::repo;

const WALLET: Address = Address::repeat_byte(0xaa);
const PAYEE: Address = Address::repeat_byte(0xbb);
const TOKEN: Address = Address::repeat_byte(0xcc);
const NOW_SECONDS: u64 = 1_800_000_000;

fn seeds(count: u64) -> impl Iterator<Item = Random> {
    (0..count).map(Random::seed_from_u64)
}

fn members(list: &str) -> Value {
    let member = |text: &str| text.split_once(' ').map(|(kind, name)| json!({ "name": name, "type": kind }));
    list.split(',').filter_map(member).collect()
}

/// A type, with the structs that it needs added to `types`.
fn any_type(random: &mut Random, types: &mut Map<String, Value>, depth: u32) -> String {
    match random.random_range(0..if depth == 0 { 7 } else { 11 }) {
        at @ 0..4 => ["bool", "address", "string", "bytes"][at].to_owned(),
        4 => format!("bytes{}", random.random_range(1..=32)),
        5 => format!("uint{}", 8 * random.random_range(1..=32)),
        6 => format!("int{}", 8 * random.random_range(1..=32)),
        7 | 8 => any_type(random, types, depth - 1) + ["[]", "[2]"].choose(random).unwrap(),
        _ => any_struct(random, types, depth - 1),
    }
}

fn any_struct(random: &mut Random, types: &mut Map<String, Value>, depth: u32) -> String {
    let count = random.random_range(1..5);
    let list: Vec<_> = (0..count).map(|at| format!("{} m{}", any_type(random, types, depth), count - at)).collect();
    let name = format!("{}{}", random.random_range('A'..='Z'), types.len());
    types.insert(name.clone(), members(&list.join(",")));
    name
}

fn any_value(random: &mut Random, types: &Map<String, Value>, kind: &str) -> Value {
    let word: [u8; 32] = random.random();
    let size = |prefix| kind.strip_prefix(prefix).and_then(|size: &str| size.parse::<usize>().ok());
    let below = |bits: usize| U256::from_be_bytes(word) >> (256 - bits);
    if let Some((element, length)) = kind.strip_suffix(']').and_then(|kind| kind.rsplit_once('[')) {
        let length = length.parse().unwrap_or_else(|_| random.random_range(0..3));
        return (0..length).map(|_| any_value(random, types, element)).collect();
    }
    match (kind, size("bytes"), size("uint"), size("int")) {
        ("bool", ..) => random.random::<bool>().into(),
        ("address", ..) => Address::from_word(word.into()).to_string().into(),
        ("string", ..) => (0..word[0] % 8).map(|_| random.random::<char>()).collect::<String>().into(),
        ("bytes", ..) => hex::encode_prefixed(&word[..random.random_range(0..32)]).into(),
        (_, Some(size), ..) => hex::encode_prefixed(&word[..size]).into(),
        (_, _, Some(bits), _) if random.random() => format!("{:#x}", below(bits)).into(),
        (_, _, Some(bits), _) => below(bits).to_string().into(),
        (.., Some(bits)) => format!("{}{}", ["", "-"].choose(random).unwrap(), below(bits - 1)).into(),
        _ => {
            let text = |member: &Value, name: &str| member[name].as_str().unwrap().to_owned();
            let values = types[kind].as_array().unwrap().iter();
            values.map(|member| (text(member, "name"), any_value(random, types, &text(member, "type")))).collect()
        }
    }
}

fn domain() -> Value {
    json!({ "name": "USDC", "version": "2", "chainId": 8453, "verifyingContract": TOKEN })
}

fn any_typed_data(random: &mut Random) -> Value {
    let mut types = Map::new();
    let primary_type = any_struct(random, &mut types, 3);
    let (message, mut domain) = (any_value(random, &types, &primary_type), domain());
    domain.as_object_mut().unwrap().retain(|_, _| random.random_ratio(3, 4));
    json!({ "types": types, "primaryType": primary_type, "domain": domain, "message": message })
}

fn authorization() -> Value {
    let list = "address from,address to,uint256 value,uint256 validAfter,uint256 validBefore,bytes32 nonce";
    let message = json!({ "from": WALLET, "to": PAYEE, "value": "250000", "validAfter": 0, "validBefore": NOW_SECONDS + 60, "nonce": format!("0x{}", "11".repeat(32)) });
    json!({ "types": { "TransferWithAuthorization": members(list) }, "primaryType": "TransferWithAuthorization", "domain": domain(), "message": message })
}

fn request(text: &str) -> Result<Request, String> {
    TypedData::parse(text)?.request(8453, WALLET, "agent", None, Time::from_ms(NOW_SECONDS * 1000))
}

/// A few bytes replaced, dropped or added.
fn damaged(random: &mut Random, text: &str) -> String {
    let mut bytes = text.as_bytes().to_vec();
    for _ in 0..random.random_range(1..3) {
        let (at, byte) = (random.random_range(0..bytes.len()), *b"019afAx-.e_ \",:[]{}\\".choose(random).unwrap());
        match random.random_range(0..3) {
            0 => bytes[at] = byte,
            1 => bytes.insert(at, byte),
            _ => drop(bytes.remove(at)),
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

#[test]
fn hash_is_alloys_and_survives_the_ledger() {
    for mut random in seeds(300) {
        let given = any_typed_data(&mut random);
        let data = TypedData::parse(&given.to_string()).unwrap_or_else(|cause| panic!("{cause}: {given}"));
        let theirs: alloy_dyn_abi::TypedData = serde_json::from_value(given.clone()).unwrap();
        assert_eq!(data.hash(), theirs.eip712_signing_hash().unwrap(), "{given}");
        assert_eq!(serde_json::from_str::<TypedData>(&json!(data).to_string()).unwrap(), data);
    }
}

#[test]
fn approver_is_shown_something_else_for_every_other_signature() {
    let mut compared = 0;
    for mut random in seeds(100) {
        let text = any_typed_data(&mut random).to_string();
        let shown = |text: &str| request(text).ok()?.signing.map(|signing| (signing.digest(), signing.lines()));
        let first = shown(&text).unwrap();
        for other in (0..30).filter_map(|_| shown(&damaged(&mut random, &text))) {
            assert_eq!(first.0 == other.0, first.1 == other.1, "{first:?} {other:?}");
            compared += usize::from(first.0 != other.0);
        }
    }
    assert!(compared > 100, "{compared}");
}

#[test]
fn damaged_authorization_is_refused_or_judged_as_what_is_signed() {
    let (text, mut transfers) = (authorization().to_string(), 0);
    for mut random in seeds(4000) {
        let text = damaged(&mut random, &text);
        let Ok(request) = request(&text) else { continue };
        let Some(Signing::TypedData { data, .. }) = &request.signing else { panic!("{text}") };
        let given: Value = serde_json::from_str(&text).unwrap();
        let theirs: alloy_dyn_abi::TypedData = serde_json::from_value(given.clone()).unwrap();
        assert_eq!(data.hash(), theirs.eip712_signing_hash().unwrap(), "{text}");
        assert_eq!(request.payload.is_none(), given["types"] == authorization()["types"], "{text}");
        if request.payload.is_none() {
            let signed = |pointer| given.pointer(pointer).unwrap().as_str().unwrap();
            assert_eq!(request.amount.unwrap().parse::<U256>(), signed("/message/value").parse());
            assert_eq!(request.to.to_lowercase(), signed("/message/to"));
            assert_eq!(request.token.unwrap().to_lowercase(), signed("/domain/verifyingContract"));
            assert_eq!(signed("/message/from").parse(), Ok(WALLET));
            transfers += 1;
        }
    }
    assert!(transfers > 50, "{transfers}");
}

#[test]
fn ambiguous_typed_data_is_refused_with_its_cause() {
    let text = authorization().to_string();
    let amounts = ["2.5e5", "250000.0", "\"\"", "\"0x\"", "\"-1\"", "\"1_0\"", "\" 1\"", "null", "[1]"];
    let amounts = amounts.map(|amount| ("\"250000\"", amount, "message.value is not a uint256"));
    let others = [
        (r#""value":"250000""#, r#""value":"1","\u0076alue":"250000""#, "message has `value` twice"),
        (r#""value":"250000""#, r#""value":"1","Value":"250000""#, "`Value`, which its type lacks"),
        (r#""validAfter":0,"#, "", "message has no `validAfter`"),
        (r#""chainId":8453"#, r#""chainId":1,"chainId":8453"#, "domain has `chainId` twice"),
        (r#""chainId":8453"#, r#""chainId":8453,"chain":1"#, "`chain`, which its type lacks"),
        (r#""primaryType""#, r#""message":{},"primaryType""#, "has `message` twice"),
        (r#""primaryType""#, r#""hash":"0x","primaryType""#, "unknown member `hash`"),
        (r#""name":"to""#, r#""name":"to","name":"to""#, "duplicate field"),
        (r#""name":"to""#, r#""name":"from""#, "repeated or malformed"),
        (r#""name":"to""#, r#""name":"to,address x""#, "repeated or malformed"),
        (r#""type":"uint256""#, r#""type":"uint""#, "`uint` is not a type"),
        (r#""types":{"#, r#""types":{"address":[],"#, "cannot be the name of a type"),
        (r#""types":{"#, r#""types":{"EIP712Domain":[{"name":"name","type":"string"}],"#, "domain's own members"),
        ("0xbbbb", "0xBbbB", "message.to is not"),
        ("0x1111", "0x11", "message.nonce is not"),
    ];
    for (from, to, cause) in amounts.into_iter().chain(others) {
        let refused = request(&text.replacen(from, to, 1)).expect_err(to);
        assert!(refused.contains(cause), "{to}: {refused}");
    }
}

#[test]
fn typed_data_is_bounded_in_range_depth_and_size() {
    let parse = |list: &str, message: String| {
        let types = json!({ "T": members(list) });
        TypedData::parse(&format!(r#"{{"types":{types},"primaryType":"T","domain":{{}},"message":{message}}}"#))
    };
    for (kind, value, fits) in [
        ("uint8", 255, true),
        ("uint8", 256, false),
        ("int8", 127, true),
        ("int8", 128, false),
        ("int8", -128, true),
        ("int8", -129, false),
    ] {
        assert_eq!(parse(&format!("{kind} n"), format!(r#"{{"n":{value}}}"#)).is_ok(), fits, "{kind} {value}");
    }
    let nested = |depth| parse("T[] t", r#"{"t":["#.repeat(depth) + &"]}".repeat(depth));
    assert!(nested(8).is_ok() && nested(5000).unwrap_err().contains("nested over 16 deep"));
    let long = parse("string s", json!({ "s": "a".repeat(TYPED_DATA_BYTES) }).to_string());
    assert!(long.unwrap_err().contains("bytes long"));
}

/// With the module of a bundle from before signatures were judged.
fn stored_policy() -> Policy {
    let stored = Bundle::read(&repo("tests/formats/1/active.tar")).unwrap();
    let caps = json!({ "symbol": "USDC", "decimals": 6, "maxPerTx": "1.0", "maxPerDay": "5.0", "requireApprovalOver": "never" });
    let policy = json!({ "allowedActions": ["value_transfer", "allowance", "external_payment"], "tokens": { TOKEN.to_string(): caps } });
    let contents = Contents { policy: policy.to_string(), ..stored.contents().clone() };
    Policy::load(&Sandbox::new(None).unwrap(), Bundle::build(contents, "stored", 1, None, None).unwrap()).unwrap()
}

#[test]
fn stored_module_judges_signatures_and_only_what_it_judged_is_drafted() {
    let mut policy = stored_policy();
    let permit2 = |amount: &str| {
        let list = members("TokenPermissions permitted,address spender,uint256 nonce,uint256 deadline");
        json!({
            "types": { "PermitTransferFrom": list, "TokenPermissions": members("address token,uint256 amount") },
            "primaryType": "PermitTransferFrom",
            "domain": { "chainId": 8453, "verifyingContract": "0x000000000022D473030F116dDEE9F6B43aC78BA3" },
            "message": { "permitted": { "token": TOKEN, "amount": amount }, "spender": PAYEE, "nonce": 0, "deadline": 0 },
        })
        .to_string()
    };
    let transfer = authorization().to_string();
    for (text, reasons) in [
        (transfer.clone(), ""),
        (transfer.replace("250000", "1000001"), "per-tx-cap-exceeded"),
        (transfer.replace("TransferWith", "CancelWith"), "unreadable-call"),
        (permit2("1"), "approval-required-over-threshold"),
        (permit2("1000001"), "per-tx-cap-exceeded"),
    ] {
        assert_eq!(policy.evaluate(request(&text).unwrap(), &Spent::default()).unwrap().reasons.join(" "), reasons);
    }

    let asked = request(&transfer).unwrap();
    let mut action = policy.prepare(&asked).outcome.unwrap().action;
    action.amount = Amount(U256::ONE);
    let (now, no_node) = (Time::from_ms(NOW_SECONDS * 1000), |_, _| async { Err("no node".to_owned()) });
    let draft = futures_executor::block_on(signing::draft(&asked, &action, Uuid::nil(), WALLET, now, no_node));
    assert_eq!(draft.unwrap_err(), "what was judged is not what would be signed");
}

fn offer() -> Value {
    json!({ "scheme": "exact", "network": "eip155:8453", "amount": "10000", "asset": TOKEN, "payTo": PAYEE, "maxTimeoutSeconds": 60, "extra": { "name": "USDC", "version": "2" } })
}

fn requests(text: &str) -> Result<Vec<Request>, String> {
    Ok(Challenge::parse(text, |chain_id| chain_id != 1)?.ways().iter().map(|way| way.request()).collect())
}

#[test]
fn challenge_reads_the_same_however_it_was_saved() {
    let json = json!({ "x402Version": 2, "accepts": [offer()] });
    let (encoded, plain) = (STANDARD.encode(json.to_string()), requests(&json.to_string()).unwrap());
    for text in [
        format!("\u{feff}\r\n{json:#}\r\n").replace('\n', "\r\n"),
        format!("{encoded}\n"),
        format!("{}\n{}", &encoded[..76], encoded[76..].trim_end_matches('=')),
        format!("PAYMENT-REQUIRED: {encoded}\r\n"),
        format!("HTTP/2 402\r\npayment-required: {encoded}\r\n\r\n{{}}"),
        format!("HTTP/1.1 402 Payment Required\r\ncontent-type: application/json\r\n\r\n{json}"),
        format!("HTTP/1.1 402 Payment Required\n\n{json}"),
    ] {
        assert_eq!(requests(&text).as_ref(), Ok(&plain), "{text}");
    }
    for (text, cause) in [
        (String::new(), "neither JSON nor base64"),
        (format!("payment-required: {encoded}\npayment-required: {encoded}"), "two PAYMENT-REQUIRED"),
        (json.to_string().replace(r#""amount""#, r#""amount":"1","amount""#), "`amount` twice"),
        (json.to_string().replace(":2}", ":3}"), "must be 1 or 2"),
        (json.to_string().replace(r#""name""#, r#""assetTransferMethod":"permit2","name""#), "not `eip3009`"),
        (json!({ "x402Version": 2, "accepts": vec![offer(); 65] }).to_string(), "1 to 64 offers"),
        (" ".repeat(CHALLENGE_BYTES + 1), "over the limit"),
    ] {
        assert!(requests(&text).unwrap_err().contains(cause), "{cause}");
    }
}

#[test]
fn offer_is_judged_at_the_one_amount_that_any_client_would_read() {
    let amounts =
        [json!("10000"), json!("900000000"), json!(""), json!("1.5"), json!("0x10"), json!(10000), json!(null)];
    let networks =
        [("eip155:8453", "8453"), ("base-sepolia", "84532"), ("eip155:1", ""), ("eip155:08453", ""), ("solana", "")];
    let mut judged = 0;
    for mut random in seeds(2000) {
        let (version, mut expected) = (random.random_range(1..=2), Vec::new());
        let mut any_offer = |_| {
            let (mut offer, (network, chain)) = (offer(), *networks.choose(&mut random).unwrap());
            offer.as_object_mut().unwrap().remove("amount");
            for name in ["amount", "maxAmountRequired"] {
                if let Some(amount) = amounts.get(random.random_range(0..10)) {
                    offer[name] = amount.clone();
                }
            }
            (offer["network"], offer["maxTimeoutSeconds"]) =
                (network.into(), (1_u64 << random.random_range(0..60)).into());
            let own = &offer[if version == 1 { "maxAmountRequired" } else { "amount" }];
            let agrees = |name| offer.get(name).is_none_or(|amount| amount == own);
            if amounts[..2].contains(own) && agrees("amount") && agrees("maxAmountRequired") && !chain.is_empty() {
                expected.push((chain.to_owned(), own.as_str().unwrap().to_owned()));
            }
            offer
        };
        let text =
            json!({ "x402Version": version, "accepts": (0..3).map(&mut any_offer).collect::<Vec<_>>() }).to_string();
        let read = |request: Request| {
            let Some(Signing::Offer(offer)) = request.signing else { panic!("{text}") };
            assert!(offer.valid_seconds <= 3600 && request.amount == Some(offer.amount.to_string()), "{text}");
            (request.chain_id, offer.amount.to_string())
        };
        assert_eq!(requests(&text).unwrap_or_default().into_iter().map(read).collect::<Vec<_>>(), expected, "{text}");
        requests(&damaged(&mut random, &text)).unwrap_or_default().into_iter().for_each(|request| drop(read(request)));
        judged += expected.len();
    }
    assert!(judged > 100, "{judged}");
}
