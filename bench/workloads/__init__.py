"""One module per workload, named `<id>_<words>.py`, each with `report(rig)`, which prints."""
