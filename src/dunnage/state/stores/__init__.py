"""The stores for records and state: a directory, an S3 bucket or a namespace, with their locks."""
