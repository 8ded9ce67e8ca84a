//! The approver's web page.
