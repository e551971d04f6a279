"""What logistic and Poisson regression share."""
