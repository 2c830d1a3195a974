"""What the verbs on a deployment share: its graph, resolving, planning, approval and executing."""
