// SPDX-License-Identifier: MIT
pragma solidity ^0.8.24;

import {Erc20} from "Tokens.sol";

/// A contract that is not a token, with an overloaded function and one that always reverts.
contract Till {
    function pay(address payee) external payable {
        (bool ok,) = payee.call{value: msg.value}("");
        require(ok, "Till: ether refused");
    }

    function pay(Erc20 token, address payee, uint256 amount) external {
        require(token.transferFrom(msg.sender, payee, amount), "Till: token refused");
    }

    function refuse() external payable {
        revert("Till: closed");
    }
}
