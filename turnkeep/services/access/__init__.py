"""Who is asking: members, tenants, tokens and the audit log."""
