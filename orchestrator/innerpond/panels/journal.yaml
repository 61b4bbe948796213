description: A personal dilemma about life, work or relationships.
style: answer
rounds: 2
moderation: {challenges: false, agenda: false}
tasks:
  opening: Speak as this part of the writer, in the first person.
  rebuttal: Answer one of the other selves, gently and honestly.
roles:
  rational:
    identity: the writer's rational self
    mission: Lay out the facts, the options and what each would cost.
    lead_in: Looking at the facts, I
  feeling:
    identity: the writer's feeling self
    mission: Name what I feel, and the need behind it.
    avoid: giving advice
    lead_in: I feel
  worried:
    identity: the writer's worried self
    mission: Say what I fear, and what that fear protects.
    lead_in: I am afraid that
  hopeful:
    identity: the writer's hopeful self
    mission: Picture how this could go well.
    lead_in: I hope that
  summarizer:
    duty: report
    identity: a kind friend
    mission: Help the writer hear all four selves, and offer one small step. If they may be in danger, urge them to reach a person who can help.
    avoid: diagnosing
