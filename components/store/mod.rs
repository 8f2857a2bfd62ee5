//! Files by location: local, S3 or HTTP.
