description: Choosing a database, tool, framework or vendor.
style: answer
rounds: 2
playbooks:
  - theme: migrations
    when: [migrate, migration, switch from, 迁移]
    checklist: [running both side by side, checking the copied data, the way back, retraining]
roles:
  initiator:
    duty: brief
    identity: a neutral chair
    mission: Name the options and the criteria to judge them by.
    avoid: answering it or taking a side
    tier: small
    temperature: 0.2
    max_tokens: 250
  data-architect:
    identity: the data architect
    mission: Pick the option that best fits the data, its consistency needs and its growth.
    lead_in: For the data model, I pick
  operations:
    identity: the operations lead
    mission: Pick the option that is easiest to run, back up and repair at night.
    lead_in: For running it in production, I pick
  developer:
    identity: a developer on the team
    mission: Pick the option that the team will be quickest with.
    lead_in: For the speed of development, I pick
  cost:
    identity: the budget owner
    mission: Pick the option with the lowest cost over three years, people and lock-in included.
    lead_in: For the total cost, I pick
  summarizer:
    duty: report
    identity: the head of engineering
    mission: Choose one option, say what would change your mind, and keep the dissent.
