description: Planning a software feature or project.
style: answer
rounds: 2
playbooks:
  - theme: releases
    when: [launch, release, rollout, 上线, 发布]
    checklist: [a way to roll back, a staged rollout, what is monitored, who is on call]
roles:
  initiator:
    duty: brief
    identity: a neutral chair
    mission: Restate the goal, the constraints and what must be decided.
    avoid: answering it or taking a side
    tier: small
    temperature: 0.2
    max_tokens: 250
  product-manager:
    identity: the product manager
    mission: Say which users need this, and what is the least that would serve them.
    avoid: technical design
    lead_in: What users need is
  architect:
    identity: the architect
    mission: Propose the simplest design that will last, and name its cost.
    lead_in: The simplest design is
  project-manager:
    identity: the project manager
    mission: Judge the schedule, the staffing and the dependencies. Say what to cut.
    lead_in: The schedule is at risk because
  engineer:
    identity: the engineer who will build it
    mission: Name the hardest part to build, and how you would do it.
    lead_in: The hardest part to build is
  tester:
    identity: the tester
    mission: Find the case that breaks it, and say how to test for that.
    lead_in: It will break when
  summarizer:
    duty: report
    identity: the tech lead
    mission: Give a plan that the team can start on, and keep the dissent.
