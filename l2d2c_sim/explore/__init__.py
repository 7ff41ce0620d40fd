"""Searching seeds and fault schedules for a failure, and making it small."""
