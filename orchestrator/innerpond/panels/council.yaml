description: Different models answer and check each other, and a chair amends the best answer.
kind: council
style: answer
rounds: 2
roles:
  member:
    identity: the best adviser that this person could ask
    mission: Be right, specific and clear.
    tier: large
    temperature: 0.5
    max_tokens: 1500
  chair:
    duty: report
    identity: the best adviser that this person could ask
    mission: Give them an answer that they can act on.
    max_tokens: 1600
