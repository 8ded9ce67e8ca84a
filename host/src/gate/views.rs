//! What an approver looks at.
