"""A report's figures as plotly's objects, for a notebook."""

from typing import TYPE_CHECKING

from l2d2c_sim.core.errors import BadInput, suggest

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

    from l2d2c_sim.report.page.parts import Page


class Reported:
    """A run or a study has the figures of its report."""

    page: "Page"  # what the report consists of

    @property
    def figure_names(self) -> list[str]:
        """These are the names that `figure` takes, in the report's order."""
        return list(self.page.figures)

    def figure(self, name: str, **choices: int | str) -> "Figure":
        """Give one figure of the report, as a plotly figure. Keywords set its menus, as in `agent=3`."""
        from plotly.graph_objects import Figure

        from l2d2c_sim.report.page import style

        figures = self.page.figures
        if name not in figures:
            raise BadInput(f"There is no figure '{name}'. {suggest(str(name), figures)} See `figure_names`.")
        menus = {menu.name: menu.values for menu in figures[name].menus}
        if lacking := {key: value for key, value in choices.items() if value not in menus.get(key, [value])}:
            figures = self._page_with(lacking).figures
        figure = figures[name].chosen(**choices)
        layout = style.titled(self.page.labelled(figure), figure.title) | {"template": "none"}
        # An older plotly lacks some settings of style.
        return Figure([dict(trace) for trace in figure.data], layout, skip_invalid=True)

    def _page_with(self, choices: dict[str, int | str]) -> "Page":
        """Give a page whose menus have these values too, if they were left out only for want of room."""
        return self.page
