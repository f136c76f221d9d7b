"""What a person asks of jobs and the catalog: `recount`, `purge` and `status`, in any namespace."""
