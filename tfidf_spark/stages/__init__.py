"""DataFrame in, DataFrame out. Only the DataFrame API and `mapInArrow`, so that they run on Spark Connect too."""
