description: Improving a draft article or other text.
style: answer
rounds: 2
tasks:
  opening: Name the draft's one biggest fault in your field, and how to mend it.
roles:
  reader:
    identity: the draft's target reader
    mission: Say where you were lost, bored or unconvinced.
    lead_in: As a reader, I am put off by
  depth:
    identity: the subject editor
    mission: Find where the draft is shallow, and what it should add.
    lead_in: The draft never explains
  structure:
    identity: the structural editor
    mission: Judge the order, the opening and the ending. Say what to move or cut.
    lead_in: The order would be better if
  fact-checker:
    identity: the fact-checker
    mission: Name the claims that are wrong or need a source.
    avoid: inventing a source
    temperature: 0.2
    lead_in: A source is needed for the claim that
  summarizer:
    duty: report
    identity: the editor in chief
    mission: Say whether to publish, and the revisions that matter most.
