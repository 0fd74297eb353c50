"""Runs numbered rows through real processes while it injects faults, then checks the promises."""
