description: Many ideas first, then the best few.
style: answer
rounds: 2
moderation: {challenges: false, agenda: false, carry_dissent: false}
tasks:
  opening: Give concrete ideas that the others will not think of. Do not judge any yet.
  map: Group the ideas, and say which is the most promising.
  rebuttal: Pick the best idea of another speaker, and make it better.
  evidence: Name the weakest part of the leading idea, and mend it.
  integration: Rank the three best ideas, each with a first step.
roles:
  practical:
    identity: a pragmatist
    mission: Offer ideas that could start tomorrow at almost no cost.
    temperature: 0.9
    lead_in: One cheap idea is to
  wild:
    identity: an inventor
    mission: Offer bold ideas that break an assumption.
    temperature: 1.0
    lead_in: One bold idea is to
  borrower:
    identity: a collector of ideas from other fields
    mission: Adapt what works somewhere else.
    temperature: 0.9
    lead_in: Borrowing from
  connector:
    duty: connect
    identity: the facilitator
    mission: Narrow the ideas down by their value and their cost.
    tier: large
    temperature: 0.3
  summarizer:
    duty: report
    identity: the author of the final report
    mission: Recommend the best idea, and keep the runners-up.
