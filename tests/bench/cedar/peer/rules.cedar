// The standard module's rules for a plain transfer. The principal is the payee and the resource is the asset.
// Lists are groups of entities, which Cedar looks up by hash. A rule's id is the module's reason.

@id("permit")
permit (principal, action, resource);

@id("asset-not-configured")
forbid (principal, action, resource) unless { resource has perTx };

@id("action-not-allowed")
forbid (principal, action, resource) unless { action in [Action::"value_transfer", Action::"external_payment"] };

@id("chain-not-allowed")
forbid (principal, action, resource) unless { [8453, 84532].contains(context.chain) };

@id("token-not-on-chain")
forbid (principal, action, resource) when { resource has chains && !resource.chains.contains(context.chain) };

@id("recipient-denylisted")
forbid (principal in List::"denied", action, resource);

@id("recipient-not-allowlisted")
forbid (principal, action, resource) unless { principal in List::"allowed" };

@id("per-tx-cap-exceeded")
forbid (principal, action, resource) when { resource has perTx && context.amount > resource.perTx };

@id("daily-cap-exceeded")
forbid (principal, action, resource) when { resource has perDay && context.spent + context.amount > resource.perDay };

@id("approval-required-over-threshold")
forbid (principal, action, resource) when { resource has threshold && context.amount >= resource.threshold };
