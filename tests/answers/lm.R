# R 4.2.2 with splines, car, sandwich, emmeans, robustbase and quadprog. See export.py.
suppressMessages(for (p in c("splines", "car", "sandwich", "emmeans", "robustbase", "quadprog")) library(p, character.only = TRUE))
read <- function(name) read.csv(file.path(commandArgs(TRUE)[1], paste0(name, ".csv")))
ROWS <- c(1, 7, 20)

fit <- function(data, formula, where = NULL, weights = NULL) {
  d <- read(data)
  if (!is.null(where)) d <- subset(d, eval(str2lang(where), d))
  d$w <- if (is.null(weights)) 1 else eval(str2lang(weights), d)
  m <- lm(as.formula(formula), d, weights = w)
  s <- summary(m)
  bounds <- predict(m, d, interval = "prediction", weights = d$w)[ROWS, ]
  list(data = data, request = Filter(length, list(formula = formula, where = where, weights = weights)),
       estimate = unname(coef(m)), std_error = unname(s$coefficients[, 2]), sigma = s$sigma, aic = AIC(m),
       n_obs = nobs(m), rows = as.integer(rownames(d)[ROWS]) - 1, bounds = unname(t(bounds)))
}
fits <- list(
  fit("ISLR::Auto", "mpg ~ ns(horsepower, 4) + ns(weight, df = 3):origin"),
  fit("ISLR::Auto", "mpg ~ 0 + ns(log(horsepower), 2) + ns(year, 1)"),
  fit("ISLR::Auto", "mpg ~ poly(horsepower, 2, raw = TRUE) + scale(weight) + I((year - mean(year))^2)"),
  fit("ISLR::Auto", "scale(mpg) ~ scale(horsepower) * scale(weight)"),
  fit("ISLR::Auto", "1/mpg ~ log2(weight) + pmin(horsepower, 120) + pmax(year, 76, acceleration) + sin(2 * pi * year / 4)"),
  fit("ISLR::Auto", "log(mpg + 1) ~ I(year >= 78) * weight + I(cylinders %in% c(4, 5) | !origin == 1)"),
  fit("ISLR::Auto", "I(mpg - acceleration) ~ acceleration + ifelse(origin == 1, weight, 0)"),
  fit("MASS::Insurance", "log(Claims + 1) ~ factor(District) + offset(log(Holders))"),
  fit("carData::Salaries", "salary ~ rank/yrs.service + offset(1000 * yrs.since.phd)"),
  fit("carData::Salaries", "salary ~ relevel(factor(rank), ref = 'Prof')/discipline + I(sex == 'Male')"),
  fit("carData::Salaries", "I(rank == 'Prof') ~ yrs.since.phd", where = "discipline == 'B' & yrs.service < 30"),
  fit("datasets::DNase", "density ~ conc", where = "conc < 2", weights = "1/conc^2")
)

robust <- function(data, formula, weights = NULL) {
  set.seed(1)
  d <- read(data)
  d$w <- if (is.null(weights)) 1 else eval(str2lang(weights), d)
  s <- summary(lmrob(as.formula(formula), d, weights = w, k.max = 2000, max.it = 500))
  list(data = data, request = Filter(length, list(formula = formula, weights = weights)), sigma = s$sigma,
       estimate = unname(s$coefficients[, 1]), std_error = unname(s$coefficients[, 2]), r_squared = s$r.squared)
}
robusts <- list(
  robust("MASS::Animals", "log(brain) ~ log(body)"), robust("MASS::phones", "calls ~ year"),
  robust("carData::Duncan", "prestige ~ income + education"), robust("MASS::hills", "time ~ dist + climb", "1/dist^2"),
  robust("robustbase::hbk", "Y ~ X1 + X2 + X3"), robust("robustbase::starsCYG", "log.light ~ log.Te"),
  robust("carData::Salaries", "salary ~ rank + discipline + yrs.service"),
  robust("AER::CPS1988", "log(wage) ~ education + experience + I(experience^2) + region")
)

schools <- transform(read("AER::CASchools"), score = (read + math) / 2, ratio = students / teachers)
m <- lm(score ~ ratio + expenditure + english, schools)
joint <- function(h) linearHypothesis(m, h, vcov. = vcovHC(m, "HC1"))
hypotheses <- list(
  covariance = unname(vcovHC(m, "HC1")),
  zero = unlist(joint(c("ratio = 0", "expenditure = 0"))[2, 3:4]),
  mixed = unlist(joint(c("2 * ratio - english = 1", "expenditure = 0.002"))[2, 3:4])
)

salaries <- read("carData::Salaries")
m <- lm(log(salary) ~ rank * discipline + sex + rank:yrs.service, salaries)
table <- function(x, column = 1) { s <- summary(x); list(estimate = s[[attr(s, "estName")]], std_error = s$SE, p = s$p.value) }
means <- function(...) { e <- suppressMessages(emmeans(m, ..., weights = "proportional")); list(means = table(e), items = table(pairs(e, reverse = TRUE, adjust = "holm"))) }
effects <- list(
  rank = means(~rank), by = means(~ rank | discipline), at = means(~rank, at = list(yrs.service = 10)),
  slope = table(emtrends(m, ~rank, "yrs.service", weights = "proportional"))
)

bounded <- function(data, formula, bounds) {
  d <- read(data)
  x <- model.matrix(as.formula(formula), d)
  y <- model.response(model.frame(as.formula(formula), d))
  ends <- unlist(bounds)
  sides <- rep(c(1, -1), length(bounds))[!is.na(ends)]
  a <- diag(ncol(x))[, match(rep(names(bounds), each = 2)[!is.na(ends)], colnames(x))] %*% diag(sides)
  found <- solve.QP(solve(qr.R(qr(x))), crossprod(x, y), a, sides * ends[!is.na(ends)], factorized = TRUE)
  list(data = data, request = list(formula = formula, bounds = bounds), estimate = found$solution)
}
boundeds <- list(
  bounded("datasets::swiss", "Fertility ~ Agriculture + Examination + Education + Catholic", list(Agriculture = c(0, NA), Examination = c(0, NA), Catholic = c(0, NA))),
  bounded("datasets::mtcars", "mpg ~ wt + hp + qsec + drat", list(wt = c(-3, -1), hp = c(NA, -0.04), drat = c(0.5, 5))),
  bounded("datasets::mtcars", "mpg ~ wt + hp + qsec", list(`(Intercept)` = c(NA, 10), qsec = c(0, 1.2)))
)

air <- read("datasets::AirPassengers")
air$date <- seq(as.Date("1949-01-01"), by = "month", length.out = 144)
m <- lm(log(value) ~ date + factor(format(date, "%m")), air[1:132, ])
jsonlite::write_json(
  list(fits = fits, robust = robusts, hypotheses = hypotheses, effects = effects, bounded = boundeds,
       air = unname(exp(predict(m, air[133:144, ])))),
  "lm.json", digits = 12, auto_unbox = TRUE, na = "null", null = "null"
)
