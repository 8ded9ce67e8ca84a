// SPDX-License-Identifier: MIT
pragma solidity ^0.8.24;

import {Mintable} from "./Tokens.sol";

/// A token that moves on signatures: EIP-3009, EIP-2612 and DAI's permit. Its domain is that of USDC on Base Sepolia.
contract Authorizing is Mintable {
    string public constant name = "USDC";
    string public constant version = "2";
    string public constant symbol = "USDC";
    uint8 public constant decimals = 6;

    bytes32 private constant TRANSFER = keccak256(
        "TransferWithAuthorization(address from,address to,uint256 value,uint256 validAfter,uint256 validBefore,bytes32 nonce)"
    );
    bytes32 private constant RECEIVE = keccak256(
        "ReceiveWithAuthorization(address from,address to,uint256 value,uint256 validAfter,uint256 validBefore,bytes32 nonce)"
    );
    bytes32 private constant PERMIT =
        keccak256("Permit(address owner,address spender,uint256 value,uint256 nonce,uint256 deadline)");
    bytes32 private constant DAI_PERMIT =
        keccak256("Permit(address holder,address spender,uint256 nonce,uint256 expiry,bool allowed)");

    mapping(address => mapping(bytes32 => bool)) public authorizationState;
    mapping(address => uint256) public nonces;

    event AuthorizationUsed(address indexed authorizer, bytes32 indexed nonce);

    function transferWithAuthorization(
        address from, address to, uint256 value, uint256 validAfter, uint256 validBefore, bytes32 nonce, uint8 v, bytes32 r, bytes32 s
    ) external {
        require(signer(abi.encode(TRANSFER, from, to, value, validAfter, validBefore, nonce), v, r, s) == from, "invalid signature");
        use(from, to, value, validAfter, validBefore, nonce);
    }

    function receiveWithAuthorization(
        address from, address to, uint256 value, uint256 validAfter, uint256 validBefore, bytes32 nonce, uint8 v, bytes32 r, bytes32 s
    ) external {
        require(to == msg.sender, "caller must be the payee");
        require(signer(abi.encode(RECEIVE, from, to, value, validAfter, validBefore, nonce), v, r, s) == from, "invalid signature");
        use(from, to, value, validAfter, validBefore, nonce);
    }

    function permit(address owner, address spender, uint256 value, uint256 deadline, uint8 v, bytes32 r, bytes32 s) external {
        require(block.timestamp <= deadline, "permit is expired");
        bytes memory message = abi.encode(PERMIT, owner, spender, value, nonces[owner]++, deadline);
        require(signer(message, v, r, s) == owner, "invalid signature");
        allowance[owner][spender] = value;
    }

    function permit(address holder, address spender, uint256 nonce, uint256 expiry, bool allowed, uint8 v, bytes32 r, bytes32 s) external {
        require(signer(abi.encode(DAI_PERMIT, holder, spender, nonce, expiry, allowed), v, r, s) == holder, "invalid signature");
        require(nonce == nonces[holder]++ && (expiry == 0 || block.timestamp <= expiry), "permit is used or expired");
        allowance[holder][spender] = allowed ? type(uint256).max : 0;
    }

    function signer(bytes memory message, uint8 v, bytes32 r, bytes32 s) private view returns (address) {
        bytes32 kind = keccak256("EIP712Domain(string name,string version,uint256 chainId,address verifyingContract)");
        bytes32 domain = keccak256(abi.encode(kind, keccak256(bytes(name)), keccak256(bytes(version)), block.chainid, this));
        return ecrecover(keccak256(abi.encodePacked(hex"1901", domain, keccak256(message))), v, r, s);
    }

    function use(address from, address to, uint256 value, uint256 validAfter, uint256 validBefore, bytes32 nonce) private {
        require(block.timestamp > validAfter, "authorization is not yet valid");
        require(block.timestamp < validBefore, "authorization is expired");
        require(!authorizationState[from][nonce], "authorization is used or canceled");
        authorizationState[from][nonce] = true;
        balanceOf[from] -= value;
        balanceOf[to] += value;
        emit AuthorizationUsed(from, nonce);
        emit Transfer(from, to, value);
    }
}
