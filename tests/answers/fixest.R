# fixest 0.14.2, at its defaults. See export.py.
library(fixest)
fit <- function(data, formula, cluster = NULL, covariance = NULL, weights = NULL, where = NULL) {
  d <- read.csv(file.path(commandArgs(TRUE)[1], paste0(data, ".csv")))
  if (!is.null(where)) d <- subset(d, eval(str2lang(where), d))
  vcov <- if (!is.null(cluster)) reformulate(cluster) else if (is.null(covariance)) "iid" else "hetero"
  m <- feols(as.formula(formula), d, vcov = vcov, weights = if (is.null(weights)) rep(1, nrow(d)) else d[[weights]], fixef.tol = 1e-11)
  table <- coeftable(m)
  request <- list(formula = formula, cluster = cluster, covariance = covariance, weights = weights, where = where)
  list(data = data, request = Filter(length, request), estimate = I(unname(table[, 1])), std_error = I(unname(table[, 2])),
       p_value = I(unname(table[, 4])), within_r_squared = unname(r2(m, "wr2")), row = as.integer(rownames(d)[obs(m)[5]]) - 1,
       fitted = fitted(m)[5])
}
WAGES <- "lwage ~ expersq + married + union | nr + year"
jsonlite::write_json(list(
  fit("wooldridge::wagepan", WAGES, "nr"),
  fit("AER::Fatalities", "I(fatal / pop * 10000) ~ beertax | state + year", "state"),
  fit("wooldridge::wagepan", WAGES),
  fit("wooldridge::wagepan", WAGES, c("nr", "year")),
  fit("wooldridge::wagepan", "lwage ~ union | nr^south + year", "nr"),
  fit("wooldridge::wagepan", WAGES, covariance = "HC1", where = "hours > 2300"),
  fit("wooldridge::wagepan", WAGES, "nr", weights = "hours", where = "hours > 2300"),
  fit("wooldridge::wagepan", "lwage ~ married * union + educ | nr + year^south + occ1", "nr", where = "hours > 1900"),
  fit("wooldridge::wagepan", "lwage ~ union | nr", "year"),
  fit("wooldridge::wagepan", "lwage ~ union + educ", c("nr", "year"))
), "fixest.json", digits = 12, auto_unbox = TRUE, na = "null")
