from l2d2c_sim.plugins import Discovery, Message, Send


class ECHO(Message, frozen=True, tag=64):
    task: int


class Echo(Discovery):
    messages = (ECHO,)

    def answer(self, now, asker, query):
        return [Send(ECHO(query.task), [asker])]
