"""COSE messages, and the receipts and keys of SCITT transparency services."""
