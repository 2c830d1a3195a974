terraform {
  required_providers {
    aws = { source = "hashicorp/aws", version = "~> 6.46" }
  }
}

provider "aws" {
  region = var.region
}

variable "name" {
  type = string
}

variable "region" {
  type = string
}

resource "aws_s3_bucket" "state" {
  bucket_prefix = "${var.name}-state-"
}

output "name" {
  value = aws_s3_bucket.state.bucket
}
