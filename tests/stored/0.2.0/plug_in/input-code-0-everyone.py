from l2d2c_sim.plugins import Discovery


class Everyone(Discovery):
    """Asks all who are online, as its base does."""
