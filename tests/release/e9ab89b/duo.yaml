description: Build it or buy it?
rounds: 1
on_deadlock: escalate
tasks: {opening: Give your best reason.}
roles:
  builder: {mission: Make the case for building it., notes: The team is small.}
  buyer: {mission: Make the case for buying it., hears: [builder]}
  chair: {duty: report, mission: Decide.}
