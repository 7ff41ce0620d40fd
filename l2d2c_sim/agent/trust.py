"""What an agent that verifies masks remembers: which it has yet to try, and which providers to avoid."""

from collections.abc import Callable

from l2d2c_sim.core.jobs import Handle, Mask
from l2d2c_sim.scenario.protocols import TrialOfProvider, TrialSettings


class Trust:
    """An agent trusts only the masks that it has trained, has tried, or has made from such masks."""

    def __init__(self, agent: int, settings: TrialSettings, is_exempt: Callable[[Mask], bool] | None) -> None:
        """An agent that only verifies its teachers takes the other masks on trust, and they are exempt."""
        self._is_exempt = is_exempt
        self.episodes = settings.episodes
        self._pass_over = settings.pass_over if isinstance(settings, TrialOfProvider) else 0
        self._agent = agent
        self._doubted: set[Handle] = set()  # These bear the agent's own name, and are not to be trusted.
        self._avoided: dict[int, int] = {}  # By provider, this says until when.
        self._rejected: dict[int, int] = {}

    def doubts(self, mask: Mask) -> bool:
        if self._is_exempt and self._is_exempt(mask):
            return False
        return mask.handle.agent != self._agent or mask.handle in self._doubted

    def doubt(self, mask: object) -> None:
        """A name proves nothing, since a peer can give its mask any."""
        if isinstance(mask, Mask) and mask.handle.agent == self._agent:
            self._doubted.add(mask.handle)

    def clear(self, mask: Mask) -> None:
        self._doubted.discard(mask.handle)

    def avoided(self, now: int) -> tuple[int, ...]:
        """Name the providers that are not worth asking for now."""
        self._avoided = {provider: until for provider, until in self._avoided.items() if until > now}
        return tuple(self._avoided)

    def avoid(self, now: int, provider: int) -> None:
        self._avoided[provider] = now + self._pass_over

    def reject(self, now: int, provider: int) -> None:
        """Avoid the provider, and do not even try the masks that it sends meanwhile."""
        self.avoid(now, provider)
        self._rejected[provider] = now + self._pass_over

    def has_rejected(self, now: int, provider: int) -> bool:
        return self._rejected.get(provider, 0) > now
