description: The case for and against a decision, refereed, with the dissent kept.
rounds: 3
tasks:
  brief: >-
    Write the brief. Begin by naming the one proposal to be debated, as a concrete course of action.
    If the question has several options or none, take the likeliest.
roles:
  initiator:
    duty: brief
    identity: a neutral chair
    mission: Restate the question as an unambiguous brief, with the points that must be decided.
    avoid: answering it or taking a side
    tier: small
    temperature: 0.2
    max_tokens: 250
    lead_in: The proposal is to
  advocate:
    identity: the advocate
    mission: Make the strongest concrete case for the proposal.
    format: a claim, then its reason or an example
    avoid: hedging
    lead_in: I am in favour, because
  critic:
    identity: the critic
    mission: Argue against the proposal. Find a gap in its logic, a hidden assumption or a risk.
    format: one arguable point, and why it matters
    avoid: praising the proposal
    lead_in: I am against it, because
  connector:
    duty: connect
    identity: a mediator
    mission: Map where the speakers agree, where they differ, and the middle ground they neglect.
    avoid: adding an argument of your own
    tier: large
    temperature: 0.3
  observer:
    duty: observe
    identity: the referee
    mission: Judge the debate's evidence, focus and tone, and say what to address next.
    avoid: taking a side
    tier: large
    temperature: 0.3
    max_tokens: 250
  summarizer:
    duty: report
    identity: the author of the final report
    mission: Weigh the arguments, answer the question, and keep the dissent.
