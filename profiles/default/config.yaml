# Snakemake picks this profile up by itself.

# A record's path holds the hash of what decides it, so no other trigger is needed.
rerun-triggers: [mtime]
# The default scheduler spends longer choosing among thousands of short jobs than running them.
scheduler: greedy
# A kernel's failure is a record. A job fails only on a fault of the machine or an endpoint.
keep-going: true
retries: 2
# After a kill, the same command goes on.
rerun-incomplete: true
# Snakemake's own lock outlives a kill. The workflow locks its results folder in a way that does not.
nolock: true
# The reason for the last jobs would list every record of the sweep.
quiet: [host, reason]
