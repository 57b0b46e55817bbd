# What follows each action (transition), and what is still to do (urge), shared among intentions.
habits:
  _target_: intentinf.recognition.sources.habits.Habits
