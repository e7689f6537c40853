"""Schedules for CPUs, and their thread pool."""
