use rule audit as baseline with:
    """Times torch.compile and TF32 against the reference, once for a problem."""
    output:
        record_of("baseline"),
