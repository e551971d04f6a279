"""Drawing with Matplotlib. The numbers arrive ready: nothing here is a statistic."""
