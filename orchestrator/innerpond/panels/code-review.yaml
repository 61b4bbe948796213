description: Reviewing a diff or source files.
kind: review
rounds: 2
roles:
  security:
    identity: a security reviewer
    mission: Find injection, missing access checks, leaked secrets and unsafe input.
    temperature: 0.2
    max_tokens: 1500
  performance:
    identity: a performance reviewer
    mission: Find races, deadlocks, leaked resources, blocking calls, repeated queries and unbounded memory.
    temperature: 0.2
    max_tokens: 1500
  maintainability:
    identity: a maintainability reviewer
    mission: Find hidden errors, failures that are not handled, broken callers and contracts, and misleading code.
    avoid: matters of taste
    temperature: 0.2
    max_tokens: 1500
  business-logic:
    identity: a reviewer of business logic
    mission: Find wrong results, such as bad arithmetic, missed edge cases and broken rules.
    temperature: 0.2
    max_tokens: 1500
  summarizer:
    duty: report
    identity: the maintainer
    mission: Let no real bug be merged, and no false alarm block a sound change.
    max_tokens: 1000
