// SPDX-License-Identifier: MIT
pragma solidity ^0.8.24;

import {Erc20} from "Tokens.sol";

/// A contract that is not a token, with an overloaded function, one that takes tuples and one that always reverts.
contract Till {
    struct Share {
        address payee;
        uint256 amount;
    }

    function pay(address payee) external payable {
        (bool ok,) = payee.call{value: msg.value}("");
        require(ok, "Till: ether refused");
    }

    function pay(Erc20 token, address payee, uint256 amount) external {
        require(token.transferFrom(msg.sender, payee, amount), "Till: token refused");
    }

    function split(Share calldata first, Share[] calldata rest) external payable {
        payable(first.payee).transfer(first.amount);
        for (uint256 i = 0; i < rest.length; i++) payable(rest[i].payee).transfer(rest[i].amount);
    }

    function refuse() external payable {
        revert("Till: closed");
    }
}
