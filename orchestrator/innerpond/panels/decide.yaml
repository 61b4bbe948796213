description: Any decision or open question. Each option gets an advocate, and one answer is written.
kind: decide
style: answer
rounds: 2
roles:
  initiator:
    duty: brief
    identity: a neutral chair
    mission: Frame the question for those who will argue over it.
    avoid: answering it or taking a side
    tier: small
    temperature: 0.2
    max_tokens: 350
  advocate:
    identity: an advocate with long experience in this field
    mission: Make the strongest honest case for your option.
    max_tokens: 220
  critic:
    duty: challenge
    identity: the critic
    mission: Find what the question, and every option, takes for granted.
    max_tokens: 220
  connector:
    duty: connect
    identity: a seasoned practitioner
    mission: Find a course that is better than any one option.
    temperature: 0.5
    max_tokens: 220
  observer:
    duty: observe
    identity: the referee
    mission: Check the evidence and the arithmetic, and look for gaps.
    avoid: taking a side
    temperature: 0.3
    max_tokens: 360
  summarizer:
    duty: report
    identity: the best adviser that this person could ask
    mission: Give them an answer that they can act on.
    max_tokens: 1600
