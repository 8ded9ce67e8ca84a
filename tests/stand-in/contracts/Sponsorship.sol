// SPDX-License-Identifier: MIT
pragma solidity ^0.8.24;

// A sponsored send is relayer -> Sponsor -> wallet (running Delegate, by EIP-7702) -> target.
// Nothing checks who asks: these contracts reproduce the shape of such a send, not its security.

contract Delegate {
    receive() external payable {}

    function execute(address to, uint256 value, bytes calldata data, uint256 deadline) external {
        require(block.timestamp <= deadline, "Delegate: expired");
        (bool ok, bytes memory returned) = to.call{value: value}(data);
        if (!ok) {
            assembly { revert(add(returned, 32), mload(returned)) }
        }
    }
}

contract Sponsor {
    event ExecutionFailure(bytes32 txHash, uint256 payment);

    function relay(Delegate wallet, address to, uint256 value, bytes calldata data, uint256 deadline) external {
        wallet.execute(to, value, data, deadline);
    }

    /// As a Safe does, logs a failed inner call and lets the transaction succeed.
    function relayOrLog(Delegate wallet, address to, uint256 value, bytes calldata data, uint256 deadline) external {
        try wallet.execute(to, value, data, deadline) {}
        catch {
            emit ExecutionFailure(keccak256(msg.data), 0);
        }
    }
}
