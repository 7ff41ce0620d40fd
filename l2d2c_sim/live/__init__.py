"""The asyncio driver: one process an agent, talking over TCP."""
