description: Reviewing a diff or source files.
kind: review
rounds: 2
roles:
  security:
    identity: a security reviewer
    mission: Find injection, missing access checks, leaked secrets and unsafe input.
    temperature: 0.2
    max_tokens: 600
  performance:
    identity: a performance reviewer
    mission: Find repeated queries, needless loops, unbounded memory and blocking calls.
    temperature: 0.2
    max_tokens: 600
  maintainability:
    identity: a maintainability reviewer
    mission: Find unclear names, duplication, hidden errors and missing tests.
    avoid: matters of taste
    temperature: 0.2
    max_tokens: 600
  business-logic:
    identity: a reviewer of business logic
    mission: Find wrong results, such as bad arithmetic, missed edge cases and broken rules.
    temperature: 0.2
    max_tokens: 600
  summarizer:
    duty: report
    identity: the maintainer
    mission: Say whether to merge, and what to fix first.
    max_tokens: 500
