//! Answering an HTTP 402 challenge.
