//! typed_data
