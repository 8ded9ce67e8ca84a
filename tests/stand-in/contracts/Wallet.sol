// SPDX-License-Identifier: MIT
pragma solidity ^0.8.24;

/// ERC-3722.
contract Poster {
    event NewPost(address indexed user, string content, string indexed tag);

    function post(string calldata content, string calldata tag) external {
        emit NewPost(msg.sender, content, tag);
    }
}

/// Its `transfer` says that it succeeded, and logs nothing.
contract SilentToken {
    uint8 public constant decimals = 6;

    function transfer(address, uint256) external pure returns (bool) {
        return true;
    }
}

/// An OP Stack chain's quote for publishing a transaction.
contract DataFeeOracle {
    function getL1FeeUpperBound(uint256) external pure returns (uint256) {
        return 0.001 ether;
    }
}
