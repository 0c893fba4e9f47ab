"""audit: check the gains that another tool's ledger claims."""
